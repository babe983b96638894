"""Any classifier of pictures as an attention model, and the losses that guide it."""
