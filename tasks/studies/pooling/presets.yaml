pooling-shapes:
  about: The colour of a mark on a drawn shape, among like marks
  cost: 3 min on 2 cores
  source: marked-shapes
  experiment:
    study: pooling
    data: {path: data/marked-shapes, format: cub, image_size: 48, stride: 8, seed: 0}
    train:
      variants: [Average, Attention, NetBoW, Att-NetBoW, NetVLAD, Att-NetVLAD]
      seeds: [0, 1, 2]
      epochs: 6
      lr: [0.01]
      schedule: cosine
      bow_words: 32
      vlad_words: 8
      stem_width: 32
    score: {examples: 1000}

birds:
  about: Twenty of CUB's classes of bird, over a frozen ResNet-18
  cost: 10 min on 2 cores
  source: cub
  experiment:
    study: pooling
    data:
      path: data/cub
      format: cub
      crop: none
      backbone: resnet18.a1_in1k
      image_size: 320
      classes: [
        004.Groove_billed_Ani, 009.Brewer_Blackbird, 010.Red_winged_Blackbird, 011.Rusty_Blackbird,
        012.Yellow_headed_Blackbird, 013.Bobolink, 014.Indigo_Bunting, 015.Lazuli_Bunting,
        016.Painted_Bunting, 019.Gray_Catbird, 020.Yellow_breasted_Chat, 021.Eastern_Towhee,
        023.Brandt_Cormorant, 026.Bronzed_Cowbird, 028.Brown_Creeper, 029.American_Crow,
        030.Fish_Crow, 031.Black_billed_Cuckoo, 033.Yellow_billed_Cuckoo,
        034.Gray_crowned_Rosy_Finch
      ]
      train: 1000  # at most this many pictures
      validation: 200
      test: 1000
      seed: 0
    train:
      variants: [Average, Attention, NetBoW, Att-NetBoW, NetVLAD, Att-NetVLAD]
      seeds: [0, 1, 2]
      epochs: 20
      lr: [0.005]
      schedule: cosine
      bow_words: 256
      vlad_words: 16
    score: {examples: 1000}

birds-clutter:
  about: The same birds, each on one of four tiles, among backgrounds
  cost: 5 min on 2 cores
  source: cub
  experiment:
    study: pooling
    data:
      path: data/cub
      format: cub
      backbone: resnet18.a1_in1k
      image_size: 320
      tiles: 2
      classes: [
        004.Groove_billed_Ani, 009.Brewer_Blackbird, 010.Red_winged_Blackbird, 011.Rusty_Blackbird,
        012.Yellow_headed_Blackbird, 013.Bobolink, 014.Indigo_Bunting, 015.Lazuli_Bunting,
        016.Painted_Bunting, 019.Gray_Catbird, 020.Yellow_breasted_Chat, 021.Eastern_Towhee,
        023.Brandt_Cormorant, 026.Bronzed_Cowbird, 028.Brown_Creeper, 029.American_Crow,
        030.Fish_Crow, 031.Black_billed_Cuckoo, 033.Yellow_billed_Cuckoo,
        034.Gray_crowned_Rosy_Finch
      ]
      train: 1000
      validation: 200
      test: 1000
      seed: 0
    train:
      variants: [Average, Attention, NetVLAD, Att-NetVLAD]
      seeds: [0, 1, 2]
      epochs: 20
      lr: [0.005]
      schedule: cosine
      vlad_words: 16
    score: {examples: 1000}

birds-tuned:
  about: The same birds, smaller, with the ResNet-18 fine-tuned
  cost: 8 min on 2 cores
  source: cub
  experiment:
    study: pooling
    data:
      path: data/cub
      format: cub
      backbone: resnet18.a1_in1k
      image_size: 160
      fine_tune: true
      classes: [
        004.Groove_billed_Ani, 009.Brewer_Blackbird, 010.Red_winged_Blackbird, 011.Rusty_Blackbird,
        012.Yellow_headed_Blackbird, 013.Bobolink, 014.Indigo_Bunting, 015.Lazuli_Bunting,
        016.Painted_Bunting, 019.Gray_Catbird, 020.Yellow_breasted_Chat, 021.Eastern_Towhee,
        023.Brandt_Cormorant, 026.Bronzed_Cowbird, 028.Brown_Creeper, 029.American_Crow,
        030.Fish_Crow, 031.Black_billed_Cuckoo, 033.Yellow_billed_Cuckoo,
        034.Gray_crowned_Rosy_Finch
      ]
      train: 1000
      validation: 200
      test: 1000
      seed: 0
    train:
      variants: [NetVLAD, Att-NetVLAD]
      seeds: [0, 1, 2]
      epochs: 12
      lr: [0.005]
      frozen: 0.75
      fine_tune_factor: 0.02
      vlad_words: 16
    score: {examples: 1000}

birds-paper:
  about: CUB-200-2011, fine-tuning VGG-16
  cost: 4000 core-hours
  source: cub
  experiment:
    study: pooling
    data:
      path: data/cub
      format: cub
      crop: none  # box gives the source's other table
      backbone: vgg16.tv_in1k
      stride: 16
      image_size: 448
      fine_tune: true
      seed: 0
    train:
      variants: [Average, Attention, NetBoW, Att-NetBoW, NetVLAD, Att-NetVLAD]
      seeds: [0, 1, 2]
      epochs: 40
      batch_size: 16
      lr: [0.001]
      fine_tune_factor: 0.02
      warmup: 0.02
      stream: true
    score: {examples: 1000}

cars-paper:
  about: Stanford Cars, fine-tuning VGG-16; bring it with --data
  cost: 5500 core-hours
  experiment:
    study: pooling
    data:
      path: data/cars
      format: cars
      crop: none  # box gives the source's other table
      backbone: vgg16.tv_in1k
      stride: 16
      image_size: 448
      fine_tune: true
      seed: 0
    train:
      variants: [Average, Attention, NetBoW, Att-NetBoW, NetVLAD, Att-NetVLAD]
      seeds: [0, 1, 2]
      epochs: 40
      batch_size: 16
      lr: [0.001]
      fine_tune_factor: 0.02
      warmup: 0.02
      stream: true
    score: {examples: 1000}

aircraft-paper:
  about: FGVC-Aircraft, fine-tuning VGG-16; bring it with --data
  cost: 4500 core-hours
  experiment:
    study: pooling
    data:
      path: data/aircraft
      format: aircraft
      crop: none  # box gives the source's other table
      backbone: vgg16.tv_in1k
      stride: 16
      image_size: 448
      fine_tune: true
      seed: 0
    train:
      variants: [Average, Attention, NetBoW, Att-NetBoW, NetVLAD, Att-NetVLAD]
      seeds: [0, 1, 2]
      epochs: 40
      batch_size: 16
      lr: [0.001]
      fine_tune_factor: 0.02
      warmup: 0.02
      stream: true
    score: {examples: 1000}

indoor-paper:
  about: MIT-Indoor, fine-tuning VGG-16; bring it with --data
  cost: 3500 core-hours
  experiment:
    study: pooling
    data:
      path: data/indoor
      format: indoor
      crop: none
      backbone: vgg16.tv_in1k
      stride: 16
      image_size: 448
      fine_tune: true
      seed: 0
    train:
      variants: [Average, Attention, NetBoW, Att-NetBoW, NetVLAD, Att-NetVLAD]
      seeds: [0, 1, 2]
      epochs: 40
      batch_size: 16
      lr: [0.001]
      fine_tune_factor: 0.02
      warmup: 0.02
      stream: true
    score: {examples: 1000}

tour-pooling:
  about: A short run on marked shapes
  cost: 1 min on 2 cores
  source: marked-shapes
  experiment:
    study: pooling
    data: {path: data/marked-shapes, format: cub, image_size: 48, stride: 8, test: 200, seed: 0}
    train:
      variants: [NetVLAD, Att-NetVLAD]
      seeds: [0, 1, 2]
      epochs: 3
      lr: [0.01]
      schedule: cosine
      vlad_words: 8
      stem_width: 32
    score: {examples: 200}
