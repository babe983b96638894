"""Any data set in COCO's format: captions, boxes and masks."""
