"""Read the facts that a search found, and give answers as the documents spell them.

A question goes through these modules in turn:

- `facts` lists the facts that might hold the answer.
- `context` chooses among those, and lays them out as one text.
- `network` scores each token of that text as the start and the end of the answer.
- `spans` turns those scores into answers.
- `confidence` describes each answer, so that its chance of being right can be estimated.

`reader` runs those steps, and `comparison` first splits a question that compares two things. See
docs/reader.md.
"""
