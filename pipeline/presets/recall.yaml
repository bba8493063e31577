# recall: our memories against every baseline, and without each of their parts, on one seed.
extends: quick
without:
  - ablation.spare
  - ablation.variants.no_slow_memory
  - ablation.variants.no_predictive_coding
  - ablation.variants.no_ont
  - ablation.variants.no_stop_head

ablation:
  seeds: [0]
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
    window_table:
      table: ngram_table
      fast_memory: false
      slow_memory: none
      predictive_coding: false
      mhc: false
      stop_head: false
      match_size: blocks
    no_passages: {table: {name: ngram_table, passages: 0}, mhc: false}
    associative: {slow_memory: associative}
    no_signature: {slow_memory: {name: associative, signature: false}}
    no_convolution: {slow_memory: {name: associative, taps: 1}}
    no_charge: {slow_memory: associative, loss: {write: 0}}
  continued:
    [full, transformer, window_only, gated_deltanet, mamba2, sparse, no_mhc, no_passages,
     window_table, associative, no_signature, no_convolution, no_charge]
train:
  recall: {tokens: 1638400}
tuning: {budget_share: 0.75}
probe: {prompts: 20}
recall:
  grid:
    variants:
      [full, transformer, window_only, gated_deltanet, mamba2, sparse, no_mhc, no_passages,
       window_table, associative, no_signature, no_convolution, no_charge]
  probe:
    gaps: [4, 128, 1024, 4096]
    conditions:
      [wiped, reassigned, number, word, letters, mixed,
       unseen_kind, unseen_phrasing, unseen_wording, unseen_filler]
  far:
    - gaps: [4096]
      prompts: 100
      identifiers: [1, 16]
      conditions: [unseen_kind, unseen_phrasing, unseen_wording, unseen_filler]
    - {gaps: [32768], prompts: 60, conditions: [number, word, letters, mixed]}
    - {gaps: [1048576], prompts: 60, share: 20, conditions: [number, word, letters, mixed]}
cms:
  grid: {tradeoff: [], continual: [], reading: []}
verdicts: {budget_ratio: 16}
