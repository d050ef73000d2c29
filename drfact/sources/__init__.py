"""Find the files of a corpus, follow them as they change, and read them into facts."""
