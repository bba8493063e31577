# small: about 30M parameters, on text from the Hub, for one consumer GPU.
extends: paper

data:
  general: {megabytes: 90}
  math: {megabytes: 45}
  long: {megabytes: 70}
tokenizer: {vocabulary: 16384}
model: {width: 384, blocks: 6, heads: 6, feed_forward: 1536, window: 128, memory_heads: 6}
train:
  a: {tokens: 16384000, length: 1024, lr: tune}
  b: {tokens: 8192000, length: 1024, lr: tune}
  c: {tokens: 12288000, length: 2048, lr: tune}
  recall: {tokens: 16384000, length: 2048, lr: tune}
  continual: {tokens: 1048576, length: 1024, lr: 0.02}
  meta: {tokens: 2048000, lr: 0.005}
optimizer: {adamw_lr_scale: 0.15}
probe: {gaps: [64, 256, 512, 896, 1792]}
recall:
  grid: {seeds: [0, 1, 2]}
  probe: {gaps: [64, 256, 1024, 2048, 4096, 8192, 16384]}
  positions: {length: 8192}
runtime: {micro_batch_tokens: 8192}
