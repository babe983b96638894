"""A pretrained model, judged on one data set with no training."""
