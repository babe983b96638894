"""The word ids that every model of language reserves."""

PAD, END, UNKNOWN = range(3)  # END also stands before a caption's first word
RESERVED = ("<pad>", "<end>", "<unknown>")
MAX_TOKENS = 100  # of a question
