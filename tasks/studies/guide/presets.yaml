guide:
  about: Your own folder of classes, with masks for some pictures
  cost: 10 min on 2 cores  # for 160 pictures
  experiment:
    study: guide
    data:
      path: data/guide
      model: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k  # or a folder in inputs/
      image_size: null  # the model's own
      seed: 0
    train:
      variants: [Plain, Attention, Gradient, Swap]
      seeds: [0, 1]
      epochs: 6
      lr: [0.0002]  # try 0.00003 too for a larger model
      schedule: cosine
      warmup: 0.1
    score: {}

guide-pets:
  about: Cats and dogs with a mark that gives the class away, and 16 masks
  cost: 6 min on 2 cores
  source: pets
  experiment:
    study: guide
    data:
      path: data/pets
      format: pets
      model: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k
      image_size: 112
      plant: mark
      masks: 16
      train: 80
      validation: 16
      test: 64
      validation_share: 0.17
      test_share: 0.4
      seed: 0
    train:
      variants: [Plain, Attention, Gradient, Swap, Twin]
      seeds: [0, 1, 2, 3, 4]
      epochs: 6
      lr: [0.0002]
      schedule: cosine
      warmup: 0.1
    score: {}

guide-backgrounds:
  about: The same pets, on drawn backgrounds that give the class away
  cost: 6 min on 2 cores
  source: pets
  experiment:
    study: guide
    data:
      path: data/pets
      format: pets
      model: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k
      image_size: 112
      plant: background
      masks: 16
      train: 80
      validation: 16
      test: 64
      validation_share: 0.17
      test_share: 0.4
      seed: 0
    train:
      variants: [Plain, Attention, Gradient, Swap, Twin]
      seeds: [0, 1, 2, 3, 4]
      epochs: 6
      lr: [0.0002]
      schedule: cosine
      warmup: 0.1
    score: {}

waterbirds-paper:
  about: Waterbirds with CUB's masks, and a ResNet-50
  cost: 200 core-hours
  experiment:
    study: guide
    data:
      path: data/waterbirds
      format: waterbirds
      model: timm/resnet50.a1_in1k
      image_size: 224
      seed: 0
    train:
      variants: [Plain, Attention, Gradient, Swap]
      seeds: [0, 1, 2]
      epochs: 10
      batch_size: 64
      lr: [0.00003, 0.0001]
      schedule: cosine
      warmup: 0.1
    score: {}

tour-guide:
  about: A small ViT from scratch, on drawn shapes whose background gives the class away
  cost: 1 min on 2 cores
  source: masked-shapes
  experiment:
    study: guide
    data:
      path: data/masked-shapes
      model: test_vit
      weights: random
      image_size: 64
      plant: background
      masks: 32
      seed: 0
    train:
      variants: [Plain, Swap, Twin]
      seeds: [0, 1, 2]
      epochs: 6
      lr: [0.001]
      schedule: cosine
      warmup: 0.1
    score: {}
