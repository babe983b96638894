# `sdc run atlas`: small public models of each kind.
vit-pets: {model: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, data: pets, view: mosaic, examples: 160}
resnet-pets: {model: timm/resnet18.a1_in1k, data: pets, view: mosaic, examples: 160}
smolvlm-pets: {model: HuggingFaceTB/SmolVLM-256M-Instruct, data: pets, view: mosaic, examples: 48, sample: 24}
distilbert-xquad: {model: distilbert/distilbert-base-cased-distilled-squad, data: xquad, examples: 200}
flan-t5-xquad: {model: google/flan-t5-small, data: xquad, examples: 200}
distilbert-reviews: {model: distilbert/distilbert-base-uncased-finetuned-sst-2-english, data: reviews, examples: 100}
gpt2-ioi: {model: openai-community/gpt2, data: ioi}
gpt2-induction: {model: openai-community/gpt2, data: induction}
smollm2-needle: {model: HuggingFaceTB/SmolLM2-135M-Instruct, data: needle, lengths: [256, 512, 1024], sample: 24}
minilm-rerank: {model: cross-encoder/ms-marco-MiniLM-L6-v2, data: xquad, examples: 60, sample: 30}
minilm-embed: {model: sentence-transformers/all-MiniLM-L6-v2, data: xquad, examples: 60, sample: 30}
distilbert-ioi: {model: distilbert/distilbert-base-uncased, data: ioi, sample: 32}
bert-names: {model: dslim/bert-base-NER, data: names, sample: 32}
detr-coco: {model: facebook/detr-resnet-50, data: coco, examples: 20, sample: 16}
whisper-digits: {model: openai/whisper-tiny, data: spoken-digits, examples: 32, sample: 24}
