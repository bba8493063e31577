# pretrained: GPT-2 and SmolLM2 beside our models, and CMS in SmolLM2. It downloads them.
extends: quick
without:
  - ablation.spare
  - ablation.variants.no_mhc
  - ablation.variants.no_slow_memory
  - ablation.variants.no_predictive_coding
  - ablation.variants.no_ont
  - ablation.variants.no_stop_head
  - ablation.variants.transformer
  - recall.episodes.answer_weight_by_variant

data:
  split: {held_out_share: 0.2}
ablation:
  seeds: [0]
cms:
  grid: {tradeoff: [], continual: [], reading: [], pretrained: [smollm2]}
recall:
  grid: {far: []}
  probe: {prompts: 20, gaps: [4, 128, 512, 1024], identifiers: [1], conditions: []}
references:
  models:
    gpt2: openai-community/gpt2
    smollm2: HuggingFaceTB/SmolLM2-135M
