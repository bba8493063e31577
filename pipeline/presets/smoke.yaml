# smoke: every kind of stage once, to see that all works. Its figures mean nothing.
extends: quick
without:
  - ablation.variants.transformer.lr
  - ablation.variants.no_slow_memory
  - ablation.variants.no_predictive_coding
  - ablation.variants.no_ont
  - ablation.variants.no_stop_head
  - ablation.spare
  - recall.episodes.head_start
  - recall.episodes.answer_weight_by_variant
  - recall.probe.condition_gaps

data:
  general: {megabytes: 1}
  math: {megabytes: 0.5}
  long: {megabytes: 1}
  split: {held_out_share: 0.2, development_share: 0.15}
tokenizer: {vocabulary: 512, sample_megabytes: 0.5}
model: {width: 32, feed_forward: 128, window: 32, chunk: 8}
ablation:
  seeds: [0]
  variants:
    associative: {slow_memory: associative}
    cms: {cms_periods: [512, 1024]}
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
  continued: [full, sparse, window_only]
train:
  a: {tokens: 8192, length: 64, batch_tokens: 512}
  b: {tokens: 4096, length: 64, batch_tokens: 512, lr: 0.02}
  c: {tokens: 4096, length: 128, batch_tokens: 512}
  recall: {tokens: 4096, length: 128, batch_tokens: 512}
  continual: {tokens: 512, length: 64, batch_tokens: 128}
  meta: {tokens: 1024, length: 128, batch_tokens: 512}
held_out: {tokens: 2048, curve_tokens: 512, curve_points: 2}
probe: {prompts: 8, gaps: [1, 72]}
recall:
  grid: {variants: [sparse, window_only]}
  episodes: {answer_weight: 4}
  probe: {prompts: 4, gaps: [8, 128], identifiers: [1, 4], conditions: [wiped, word, unseen_wording]}
  far: [{gaps: [1024], prompts: 4, share: 2}]
  positions: {length: 256, documents: 2}
cms:
  grid: {meta: [full]}
  tradeoff: {seeds: 2, cadence_steps: 16}
  continual: {periods: [128, 256], lr_scales: [1], replay_share: 0.05, held_out_tokens: 256}
  reading: {length: 256, documents: 2, rates: [0.01, 0.1], development_documents: 1, periods: [[64], [32, 64]]}
  meta: {periods: [32, 64]}
