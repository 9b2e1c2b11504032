"""The ids that every generator reserves. Words are numbered after them."""

PAD, BOS, EOS, UNK = range(4)
FIRST_WORD = 4

SEP = EOS
"""Between keyword phrases. No prediction is made from EOS, so its embedding is free for this."""
