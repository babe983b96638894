change-shapes:
  about: Pairs of drawn scenes, with a small ViT from scratch
  cost: 16 min on 2 cores
  source: shape-pairs
  experiment:
    study: change
    data:
      path: data/shape-pairs
      format: drawn
      image_size: 48
      stride: 8
      train: 20000  # scenes; each gives a pair with a change, and one without
      validation: 300
      test: 1000
      seed: 0
    train:
      variants: [TAB]
      seeds: [0, 1]
      epochs: 7
      lr: [0.0015]
      schedule: cosine
      warmup: 0.01
      adaptation: 0
      attention_loss: cosine
      flip: true
      single_blocks: 0
    score: {examples: 1000}

change-ablations:
  about: The same pairs and a shorter training, with each part of TAB undone
  cost: 20 min on 2 cores
  source: shape-pairs
  experiment:
    study: change
    data:
      path: data/shape-pairs
      format: drawn
      image_size: 48
      stride: 8
      train: 20000  # scenes; each gives a pair with a change, and one without
      validation: 300
      test: 1000
      seed: 0
    train:
      variants: [TAB, TAB-self, TAB-heads, TAB-skip, TAB-ungated, TAB-unsupervised, MHSA]
      seeds: [0]
      epochs: 2
      lr: [0.0015]
      schedule: cosine
      warmup: 0.01
      adaptation: 0
      attention_loss: cosine
      flip: true
      single_blocks: 0
    score: {examples: 1000}

change-baselines:
  about: TAB and an ordinary block, each with and without the attention loss
  cost: 7 min on 2 cores
  source: shape-pairs
  experiment:
    study: change
    data:
      path: data/shape-pairs
      format: drawn
      image_size: 48
      stride: 8
      train: 16000  # scenes; each gives a pair with a change, and one without
      validation: 300
      test: 500
      seed: 0
    train:
      variants: [TAB, MHSA-supervised, TAB-unsupervised, MHSA]
      seeds: [0, 1, 2]
      epochs: 1
      lr: [0.003]
      schedule: cosine
      warmup: 0.04
      adaptation: 0
      flip: true
      width: 32
      single_blocks: 0
    score: {examples: 1000}

change-coco:
  about: COCO photographs with one object painted out, over a frozen DINOv2
  cost: 10 min on 2 cores
  source: coco
  experiment:
    study: change
    data:
      path: data/coco
      format: coco
      backbone: vit_small_patch14_dinov2.lvd142m
      blocks: 6  # validation prefers this depth to 3 and to 12
      image_size: 112
      paintings: 2
      train: 2000  # at most this many photographs
      validation: 200
      test: 300
      seed: 0
    train:
      variants: [TAB, MHSA]
      seeds: [1, 2, 3]
      epochs: 3
      lr: [0.002]
      schedule: cosine
      warmup: 0.04
      adaptation: 0.05
      single_blocks: 0
    score: {examples: 1000}

change-paper:
  about: CLEVR-Change over CLIP's ViT-B/16, fine-tuned; bring it with --data
  cost: 9000 core-hours
  experiment:
    study: change
    data:
      path: data/clevr-change
      format: clevr-change
      backbone: vit_base_patch16_clip_quickgelu_224.openai
      blocks: 9
      image_size: 224
      fine_tune: true
      seed: 0
    train:
      variants: [TAB, TAB-unsupervised, MHSA, TAB-self, TAB-heads, TAB-skip, TAB-ungated]
      seeds: [0, 1, 2]
      epochs: 20
      batch_size: 64
      lr: [0.0001]
      schedule: cosine
      warmup: 0.02
      adaptation: 0.2
      frozen: 0.1
      fine_tune_factor: 0.3
      attention_loss: cosine
      attention_target: best-patch
      width: 768
      heads: 12
      single_blocks: 0
      decoder_layers: 3
    score: {examples: 1000}

spot-the-diff:
  about: Surveillance pairs without boxes, over CLIP's ViT-B/32, frozen; bring it with --data
  cost: 4 core-hours
  experiment:
    study: change
    data:
      path: data/spot-the-diff
      format: spot-the-diff
      backbone: vit_base_patch32_clip_quickgelu_224.openai
      blocks: 9
      image_size: 224
      min_count: 3
      seed: 0
    train:
      variants: [TAB-unsupervised, MHSA]
      seeds: [0, 1, 2]
      epochs: 15
      lr: [0.001]
      schedule: cosine
      warmup: 0.02
      width: 128
      single_blocks: 0
      decoder_layers: 2
    score: {examples: 1000}

tour-change:
  about: A short run on drawn pairs
  cost: 2 min on 2 cores
  source: shape-pairs
  experiment:
    study: change
    data: {path: data/shape-pairs, format: drawn, image_size: 32, stride: 8, train: 6000, validation: 100, test: 200, seed: 0}
    train:
      variants: [TAB, TAB-unsupervised]
      seeds: [0, 1, 2]
      epochs: 2
      lr: [0.003]
      schedule: cosine
      warmup: 0.04
      adaptation: 0
      attention_loss: cosine
      width: 32
      single_blocks: 0
    score: {examples: 200}
