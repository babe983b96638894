vqa-shapes:
  about: Generated questions about drawn scenes; needs no parser
  cost: 10 min on 2 cores
  source: shape-questions
  experiment:
    study: vqa
    data: {path: data/shape-questions, format: drawn, parser: null, train: 40000, validation: 1000, test: 3000, seed: 0}
    train:
      variants: [GCN-fusion, GCN-aligned, GCN-bidirectional, GAT-fusion, GAT-aligned, GAT-bidirectional, question-only, scene-only]
      seeds: [0, 1]
      epochs: 4
      lr: [0.002]
      schedule: cosine
      warmup: 0.01
      clip: 1.0
      curriculum: 0.3
      boxes: false
    score: {examples: 1000}

vqa-clevr:
  about: Generated questions about CLEVR's scene graphs; bring those with --data
  cost: 30 min on 2 cores
  experiment:
    study: vqa
    data: {path: data/clevr, format: clevr, train: 80000, validation: 1500, test: 4000, seed: 0}
    train:
      variants: [GCN-fusion, GCN-aligned, GCN-bidirectional, GAT-fusion, GAT-aligned, GAT-bidirectional, question-only, scene-only]
      seeds: [0, 1, 2]
      epochs: 4
      lr: [0.002]
      schedule: cosine
      warmup: 0.01
      clip: 1.0
      curriculum: 0.3
      boxes: false
    score: {examples: 1000}

gqa-paper:
  about: GQA's balanced questions on its true scene graphs; bring them with --data
  cost: 1500 core-hours
  experiment:
    study: vqa
    data: {path: data/gqa, format: gqa, seed: 0}
    train:
      variants: [GCN-fusion, GCN-aligned, GCN-bidirectional, GAT-fusion, GAT-aligned, GAT-bidirectional, question-only, scene-only]
      seeds: [0, 1, 2]
      epochs: 10
      batch_size: 128
      lr: [0.0005]
      schedule: cosine
      warmup: 0.01
      clip: 1.0
      width: 256
    score: {examples: 1000}

tour-vqa:
  about: A short run on drawn scenes
  cost: 1 min on 2 cores
  source: shape-questions
  experiment:
    study: vqa
    data: {path: data/shape-questions, format: drawn, parser: null, train: 24000, validation: 500, test: 1000, seed: 0}
    train:
      variants: [GCN-fusion, GCN-aligned]
      seeds: [0, 1, 2]
      epochs: 3
      lr: [0.002]
      schedule: cosine
      warmup: 0.01
      clip: 1.0
      curriculum: 0.3
      boxes: false
    score: {examples: 200}
