"""The reader: from the chains that a search found to answers as the documents spell them.

A question goes through `facts` (which facts might hold the answer), `context` (the text to read),
`network` (a score for each token), `spans` (answers from those scores) and `confidence` (the chance
that each is right). `reader` runs those steps, and `comparison` splits a question about two things.
"""
