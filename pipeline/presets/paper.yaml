# paper: 158M parameters, with the paper's corpora, budgets and lengths.
extends: quick
without:
  - ablation.variants.transformer.lr
  - ablation.spare
  - recall.episodes.head_start
  - recall.episodes.answer_weight_by_variant
  - recall.probe.condition_gaps

data:
  general:
    source: hf://datasets/allenai/dolma3_mix-150B-1025@afa92bfb22366821c5e6cd427cdd036b34b713ef/data/*.jsonl.zst
    megabytes: 180
    exclude: ["*adult_content*"]
    draws: 256  # Places to read from, spread over the files by size: Dolma is sorted by topic.
  math:
    source: hf://datasets/open-web-math/open-web-math@fde8ef8de2300f5e778f56261843dab89f230815/data/*.parquet
    megabytes: 90
    draws: 16
  long:
    source: hf://datasets/allenai/dolma3_mix-150B-1025@afa92bfb22366821c5e6cd427cdd036b34b713ef/data/*.jsonl.zst
    megabytes: 140
    exclude: ["*adult_content*"]
    draws: 256
    min_bytes: 20000
  split: {held_out_share: 0.05, development_share: 0.02}
tokenizer: {vocabulary: 50304, sample_megabytes: 100}
model:
  width: 768
  blocks: 7
  heads: 12
  feed_forward: 3072
  window: 256
  embedding_std: 0.02
  chunk: 64
  memory_heads: 12
ablation:
  variants:
    associative: {slow_memory: associative}
    cms: {cms_periods: [16384, 65536, 262144]}
    mamba2:
      mixer: mamba2
      fast_memory: false
      slow_memory: none
      predictive_coding: false
      mhc: false
      stop_head: false
      match_size: blocks
    gated_deltanet:
      mixer: gated_deltanet
      fast_memory: false
      slow_memory: none
      predictive_coding: false
      mhc: false
      stop_head: false
      match_size: blocks
    transformer_cms:
      window: null
      fast_memory: false
      slow_memory: none
      predictive_coding: false
      mhc: false
      stop_head: false
      match_size: blocks
      cms_periods: [16384, 65536, 262144]
    gain_only: {novelty: gain}  # Is ONT more than a gain?
    no_slow_memory_matched: {slow_memory: none, match_size: feed_forward}
    no_predictive_coding_matched: {predictive_coding: false, match_size: feed_forward}
  continued: [full, sparse, associative, transformer, window_only]
train:
  a: {tokens: 32768000, length: 2048, batch_tokens: 16384, lr: tune}
  b: {tokens: 16384000, length: 2048, batch_tokens: 16384, lr: tune}
  c: {tokens: 24576000, length: 4096, batch_tokens: 16384, lr: tune}
  recall: {tokens: 24576000, length: 4096, batch_tokens: 16384, lr: tune}
  continual: {tokens: 2097152, length: 2048, batch_tokens: 16384, lr: 0.01}
  meta: {tokens: 4096000, length: 2048, batch_tokens: 16384, lr: 0.003}
tuning: {lrs: [0.0025, 0.005, 0.01, 0.02, 0.04], budget_share: 0.25}
optimizer: {adamw_lr_scale: 0.3, momentum: 0.95}
held_out: {tokens: 1048576, curve_tokens: 131072, curve_points: 10}
probe: {prompts: 200, gaps: [128, 512, 1024, 1920, 3840]}
recall:
  grid: {variants: [full, sparse, associative, transformer, window_only]}
  episodes: {max_identifiers: 16, answer_weight: 4}
  probe: {prompts: 200, gaps: [128, 512, 2048, 4096, 8192, 32768, 131072], identifiers: [1, 4, 16]}
  far: [{gaps: [1048576], prompts: 60, share: 20, conditions: [number, word, letters, mixed]}]
  positions: {length: 16384, documents: 64}
cms:
  grid: {reading: [full, transformer, window_only], meta: [full]}
  continual: {periods: [16384, 65536, 262144], lr_scales: [0.03, 0.1, 0.3, 1, 3], replay_share: 0.05, held_out_tokens: 262144}
  reading: {length: 8192, documents: 64, rates: [0.0001, 0.0004, 0.002, 0.008, 0.03], development_documents: 8, periods: [[256], [256, 1024], [256, 1024, 4096]]}
  meta: {periods: [256, 1024, 4096]}
runtime: {threads: 4}
resume: {every_seconds: 300}
