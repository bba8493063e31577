# desk: the strongest study that two CPU cores can run in some hours, offline.
extends: quick
without:
  - ablation.spare
  - ablation.variants.transformer.lr

model: {width: 128, blocks: 3, heads: 4, feed_forward: 512, window: 64, chunk: 32, memory_heads: 4}
ablation:
  variants:
    gated_deltanet:
      mixer: gated_deltanet
      fast_memory: false
      slow_memory: none
      predictive_coding: false
      mhc: false
      stop_head: false
      match_size: blocks
    mamba2:
      mixer: mamba2
      fast_memory: false
      slow_memory: none
      predictive_coding: false
      mhc: false
      stop_head: false
      match_size: blocks
  continued: [full, sparse, transformer, window_only, mamba2]
  more:
    variants: [full, no_mhc, no_slow_memory, no_predictive_coding, no_ont, no_stop_head]
    seeds: [3, 4]
train:
  a: {tokens: 3072000, length: 256, batch_tokens: 2048, lr: tune}
  b: {tokens: 307200, length: 256, batch_tokens: 2048, lr: tune}
  c: {tokens: 460800, length: 512, batch_tokens: 2048, lr: tune}
  recall: {tokens: 1638400, length: 256, batch_tokens: 1024, lr: tune}
  continual: {tokens: 32768, length: 256, batch_tokens: 1024, lr: 0.01}
tuning: {lrs: [0.01, 0.02, 0.04], answer_weights: [2, 8, 32], budget_share: 0.33}
held_out: {tokens: 131072, curve_tokens: 8192}
probe: {prompts: 100, gaps: [4, 224, 480]}
recall:
  grid: {variants: [full, sparse, transformer, window_only, mamba2], seeds: [0, 1, 2]}
  probe: {gaps: [4, 128, 1024, 4096], prompts: 40}
  far: [{gaps: [1048576], prompts: 20, share: 20, conditions: [number, word, letters, mixed]}]
cms:
  continual: {periods: [1024, 4096, 16384]}
verdicts: {budget_ratio: 8, compare_with: [quick]}
