"""The names of the features that the scorers read, in the order of their columns.

Importing this does not load Keras.
"""

# Of each distinct word of the question.
TERM_FEATURES = (
    *("rarity", "content", "asks", "position", "capital", "in_hint", "repeated"),
    *("before_blank", "two_before_blank", "after_blank", "before_ask", "after_ask", "last"),
)

# Of a fact, given the question.
FACT_FEATURES = (
    "length",  # from the summed rarity of its words
    "concepts",  # from how many it mentions
    "explained",  # the share of that rarity which the question's words make up
    "subject_asked",  # the rarity of its subject, if the question mentions that
    "phrase_asked",  # the rarity of a concept of several words that both mention
    "word_pairs",  # from how many neighbouring words it has in the question's order
)

# Of the link from a source to a follower. The bridge is the strongest concept that they share.
LINK_FEATURES = (
    *("bridge_rarity", "bridge_asked"),
    *("bridge_subject", "bridge_nested", "bridge_likeness"),  # its mention in the follower
    *("source_subject", "source_nested", "source_likeness"),  # its mention in the source
    "shared",  # from how many concepts they share
)

# Of a concept, as the last fact of a chain mentions it.
PAIR_FEATURES = (
    *("asked", "words_asked"),  # whether the question has the concept, and how many of its words
    *("bridge", "seen_before"),  # whether it led to this fact, or an earlier fact has it
    *("nested", "subject", "rarity", "likeness", "words"),  # of the mention itself
    *("crowd", "position", "ends_fact", "function_word"),  # of its surroundings
    *("second_hop", "later_hop"),  # from the chain's length
    *("asked_left", "asked_right"),  # the rarity of the question's words on either side of it
)

# Where a word of the question stands in a fact: before a mention, inside it, or after it.
OFFSETS = ("far_before", "2_before", "1_before", "inside", "1_after", "2_after", "far_after")
