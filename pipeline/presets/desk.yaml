# desk: the strongest study that two CPU cores can run in some hours, offline.
extends: quick
without:
  - ablation.spare
  - ablation.variants.transformer.lr

model: {width: 128, blocks: 3, heads: 4, feed_forward: 512, window: 64, chunk: 32, memory_heads: 4}
ablation:
  variants:
    sparse: {lr: {b: 0.02, c: 0.01, recall: 0.005}}
    transformer:
      lr: {a: 0.04, recall: 0.02}
    window_only:
      lr: {b: 0.08}
    gated_deltanet:
      mixer: gated_deltanet
      fast_memory: false
      slow_memory: none
      predictive_coding: false
      mhc: false
      stop_head: false
      match_size: blocks
      lr: {a: 0.01}
    mamba2:
      mixer: mamba2
      fast_memory: false
      slow_memory: none
      predictive_coding: false
      mhc: false
      stop_head: false
      match_size: blocks
      lr: {a: 0.01, b: 0.02, c: 0.01, recall: 0.005}
  continued: [full, sparse, transformer, window_only, mamba2]
  more:
    variants: [full, no_mhc, no_slow_memory, no_predictive_coding, no_ont, no_stop_head]
    seeds: [3, 4]
train:
  a: {tokens: 3072000, length: 256, batch_tokens: 2048, lr: 0.02}
  b: {tokens: 307200, length: 256, batch_tokens: 2048, lr: 0.04}
  c: {tokens: 460800, length: 512, batch_tokens: 2048, lr: 0.02}
  recall: {tokens: 1638400, length: 256, batch_tokens: 1024, lr: 0.01}
  continual: {tokens: 32768, length: 256, batch_tokens: 1024, lr: 0.01}
tuning: {lrs: [0.005, 0.01, 0.02, 0.04, 0.08], answer_weights: [2, 8, 32], budget_share: 0.5}
held_out: {tokens: 131072, curve_tokens: 8192}
probe: {prompts: 100, gaps: [4, 224, 480]}
recall:
  grid: {variants: [full, sparse, transformer, window_only, mamba2], seeds: [0, 1, 2]}
  episodes: {answer_weight_by_variant: {transformer: 8, window_only: 8}}
  probe: {gaps: [4, 128, 1024, 4096], prompts: 40}
  far: [{gaps: [1048576], prompts: 20, share: 20, conditions: [number, word, letters, mixed]}]
cms:
  continual: {periods: [1024, 4096, 16384]}
verdicts: {budget_ratio: 16, compare_with: [quick]}
