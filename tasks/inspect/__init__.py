"""`sdc inspect`: edit a trained model's attention, and see its answer change."""
