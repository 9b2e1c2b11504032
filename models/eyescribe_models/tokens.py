"""The ids that every generator reserves. Words are numbered after them."""

PAD, BOS, EOS, UNK = range(4)
FIRST_WORD = 4
