"""The word ids that every captioner reserves."""

PAD, END, UNKNOWN = range(3)  # END also stands before a caption's first word
RESERVED = ("<pad>", "<end>", "<unknown>")
