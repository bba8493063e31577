# The study. `python -m pipeline NAME` runs the module of pipeline/ that NAME begins with.
# A stage can read only the params that it lists here, and a test holds it to its listed code.
stages:
  check:
    desc: Validate params.yaml, and notice changes in the sources' files
    cmd: python -m pipeline check
    always_changed: true
    outs:
      - data/sources: {cache: false}

  corpus:
    matrix:
      corpus: [general, math, long]
    cmd: python -m pipeline corpus ${item.corpus}
    params: ["data.${item.corpus}", data.split]
    deps:
      - data/sources/${item.corpus}.json
      - pipeline/corpus.py
      - src/lpcsm/config/data.py
      - src/lpcsm/corpora
      - src/lpcsm/data/documents.py
      - src/lpcsm/data/text.py
    outs: ["data/corpora/${item.corpus}"]

  tokenizer:
    cmd: python -m pipeline tokenizer
    params: [tokenizer]
    deps:
      - data/corpora/general
      - data/corpora/math
      - pipeline/tokenizer.py
      - src/lpcsm/config/data.py
      - src/lpcsm/data/documents.py
      - src/lpcsm/data/text.py
      - src/lpcsm/data/tokenizer.py
      - src/lpcsm/data/vocabulary.py
    outs: [data/tokenizer.model]

  tokens:
    matrix:
      corpus: [general, math, long]
    cmd: python -m pipeline tokens ${item.corpus}
    deps:
      - data/corpora/${item.corpus}
      - data/tokenizer.model
      - pipeline/tokens.py
      - src/lpcsm/data/documents.py
      - src/lpcsm/data/token_files.py
      - src/lpcsm/data/text.py
      - src/lpcsm/data/tokenizer.py
    outs: ["data/tokens/${item.corpus}"]

  budgets:
    desc: Refuse a budget that its corpus is too small for; the output is constant
    cmd: python -m pipeline budgets
    params: [train, data.max_epochs]
    deps:
      - data/tokens
      - pipeline/budgets.py
      - src/lpcsm/config/train.py
      - src/lpcsm/data/budgets.py
    outs: [data/budgets.ok]

  code_step:
    desc: The code of a training step, listed once
    cmd: python -m pipeline code_step
    deps:
      - pipeline/code.py
      - src/lpcsm/config/adaptation.py
      - src/lpcsm/config/model.py
      - src/lpcsm/config/train.py
      - src/lpcsm/data/batches.py
      - src/lpcsm/data/token_files.py
      - src/lpcsm/data/text.py
      - src/lpcsm/data/tokenizer.py
      - src/lpcsm/model
      - src/lpcsm/ops
      - src/lpcsm/runtime
      - src/lpcsm/training
    outs: [data/code/step.json]

  code_train:
    desc: What the train_ stages add to it
    cmd: python -m pipeline code_train
    deps:
      - data/code/step.json
      - pipeline/code.py
      - pipeline/train.py
      - src/lpcsm/config/episodes.py
      - src/lpcsm/evaluation/held_out.py
      - src/lpcsm/recall/episodes.py
      - src/lpcsm/recall/identifiers.py
    outs: [data/code/train.json]

  code_probe:
    desc: The code of every probe, listed once
    cmd: python -m pipeline code_probe
    deps:
      - pipeline/code.py
      - pipeline/probe.py
      - src/lpcsm/config/model.py
      - src/lpcsm/config/probe.py
      - src/lpcsm/data/token_files.py
      - src/lpcsm/data/text.py
      - src/lpcsm/data/tokenizer.py
      - src/lpcsm/evaluation/positions.py
      - src/lpcsm/model
      - src/lpcsm/ops
      - src/lpcsm/recall/identifiers.py
      - src/lpcsm/recall/probe.py
      - src/lpcsm/recall/prompts.py
      - src/lpcsm/runtime
      - src/lpcsm/evaluation/self_check.py
    outs: [data/code/probe.json]

  code_adapt:
    desc: The code of every stage that adapts while reading, listed once
    cmd: python -m pipeline code_adapt
    deps:
      - pipeline/code.py
      - pipeline/adapt.py
      - src/lpcsm/config/adaptation.py
      - src/lpcsm/config/model.py
      - src/lpcsm/config/reading.py
      - src/lpcsm/data/token_files.py
      - src/lpcsm/data/text.py
      - src/lpcsm/data/tokenizer.py
      - src/lpcsm/evaluation/documents.py
      - src/lpcsm/evaluation/positions.py
      - src/lpcsm/model
      - src/lpcsm/ops
      - src/lpcsm/runtime
      - src/lpcsm/evaluation/self_check.py
      - src/lpcsm/training/reader.py
    outs: [data/code/adapt.json]

  train_a:
    desc: Every variant from scratch, on general text
    matrix:
      variant: ${ablation.variants}
      seed: ${ablation.seeds}
    cmd: python -m pipeline train_a ${item.variant} ${item.seed}
    params:
      [train.a, optimizer, loss, held_out, runtime.precision,
       model, ablation.variants.full, "ablation.variants.${item.variant}"]
    deps: [data/code/train.json, data/tokens/general, data/tokenizer.model, data/budgets.ok]
    outs:
      - data/models/a/${item.variant}-${item.seed}.safetensors
      - data/results/train/a/${item.variant}-${item.seed}.json

  train_b:
    desc: On to mathematics, with adaptive sparsity
    matrix: &continued
      variant: ${ablation.continued}
      seed: ${ablation.seeds}
    cmd: python -m pipeline train_b ${item.variant} ${item.seed}
    params: [train.b, optimizer, loss, held_out, runtime.precision]
    deps:
      - data/code/train.json
      - data/tokens/math
      - data/models/a/${item.variant}-${item.seed}.safetensors
    outs:
      - data/models/b/${item.variant}-${item.seed}.safetensors
      - data/results/train/b/${item.variant}-${item.seed}.json

  train_b_fixed:
    desc: The same checkpoint and batches, with the sparse ratio held fixed
    matrix:
      seed: ${ablation.seeds}
    cmd: python -m pipeline train_b_fixed ${item.seed}
    params: [train.b, optimizer, loss, held_out, runtime.precision]
    deps:
      - data/code/train.json
      - data/tokens/math
      - data/models/a/full-${item.seed}.safetensors
    outs:
      - data/models/b/full_fixed-${item.seed}.safetensors
      - data/results/train/b/full_fixed-${item.seed}.json

  train_c:
    desc: On to long documents, in longer rows
    matrix: *continued
    cmd: python -m pipeline train_c ${item.variant} ${item.seed}
    params: [train.c, optimizer, loss, held_out, runtime.precision]
    deps:
      - data/code/train.json
      - data/tokens/long
      - data/models/b/${item.variant}-${item.seed}.safetensors
    outs:
      - data/models/c/${item.variant}-${item.seed}.safetensors
      - data/results/train/c/${item.variant}-${item.seed}.json

  probe_a:
    matrix:
      variant: ${ablation.variants}
      seed: ${ablation.seeds}
    cmd: python -m pipeline probe_a ${item.variant} ${item.seed}
    params: [probe, runtime.precision]
    deps:
      - data/code/probe.json
      - data/tokens/long
      - data/models/a/${item.variant}-${item.seed}.safetensors
    outs: ["data/results/probe/a/${item.variant}-${item.seed}.json"]

  probe_c:
    matrix: *continued
    cmd: python -m pipeline probe_c ${item.variant} ${item.seed}
    params: [probe, runtime.precision]
    deps:
      - data/code/probe.json
      - data/tokens/long
      - data/models/c/${item.variant}-${item.seed}.safetensors
    outs: ["data/results/probe/c/${item.variant}-${item.seed}.json"]

  train_recall:
    desc: Ours, not the paper's; long documents with identifiers stated and asked for
    matrix: &recall
      variant: ${recall.grid.variants}
      seed: ${recall.grid.seeds}
    cmd: python -m pipeline train_recall ${item.variant} ${item.seed}
    params: [train.recall, recall.episodes, optimizer, loss, held_out, runtime.precision]
    deps:
      - data/code/train.json
      - data/tokens/long
      - data/models/c/${item.variant}-${item.seed}.safetensors
    outs:
      - data/models/recall/${item.variant}-${item.seed}.safetensors
      - data/results/train/recall/${item.variant}-${item.seed}.json

  probe_recall:
    matrix: *recall
    cmd: python -m pipeline probe_recall ${item.variant} ${item.seed}
    params: [recall.probe, recall.positions, runtime.precision]
    deps:
      - data/code/probe.json
      - data/tokens/long
      - data/models/recall/${item.variant}-${item.seed}.safetensors
    outs: ["data/results/probe/recall/${item.variant}-${item.seed}.json"]

  tradeoff:
    desc: A linear memory at each period, and a count of how often CMS levels change
    cmd: python -m pipeline tradeoff
    params: [cms.tradeoff]
    deps:
      - data/code/step.json
      - pipeline/tradeoff.py
      - src/lpcsm/config/cms.py
      - src/lpcsm/nested/cadence.py
      - src/lpcsm/nested/tradeoff.py
    outs: [data/results/tradeoff/cms/linear-0.json]

  continual:
    desc: From general text on to mathematics, in an arm for each period and rate
    matrix:
      seed: ${ablation.seeds}
    cmd: python -m pipeline continual ${item.seed}
    params: [train.continual, cms.continual, optimizer, loss, runtime.precision]
    deps:
      - data/code/step.json
      - data/tokens/general
      - data/tokens/math
      - data/models/a/full-${item.seed}.safetensors
      - pipeline/continual.py
      - src/lpcsm/config/cms.py
      - src/lpcsm/evaluation/held_out.py
      - src/lpcsm/evaluation/self_check.py
      - src/lpcsm/nested/continual.py
    outs: ["data/results/continual/continual/full-${item.seed}.json"]

  adapt_a:
    desc: Long mathematics documents, with and without adapting to them
    matrix:
      variant: ${cms.grid.reading}
      seed: ${ablation.seeds}
    cmd: python -m pipeline adapt_a ${item.variant} ${item.seed}
    params: [cms.reading, runtime.precision]
    deps:
      - data/code/adapt.json
      - data/tokens/math
      - data/models/a/${item.variant}-${item.seed}.safetensors
    outs: ["data/results/adapt/a/${item.variant}-${item.seed}.json"]

  train_meta:
    desc: Train through the updates of reading; the control reads the same batches without them
    matrix: &meta
      variant: ${cms.grid.meta}
      arm: [adapting, control]
      seed: ${ablation.seeds}
    cmd: python -m pipeline train_meta ${item.variant} ${item.arm} ${item.seed}
    params: [train.meta, cms.meta, optimizer, loss, held_out, runtime.precision]
    deps:
      - data/code/train.json
      - data/tokens/long
      - data/models/a/${item.variant}-${item.seed}.safetensors
    outs:
      - data/models/meta/${item.variant}_${item.arm}-${item.seed}.safetensors
      - data/results/train/meta/${item.variant}_${item.arm}-${item.seed}.json

  adapt_meta:
    matrix: *meta
    cmd: python -m pipeline adapt_meta ${item.variant} ${item.arm} ${item.seed}
    params: [cms.reading, runtime.precision]
    deps:
      - data/code/adapt.json
      - data/tokens/math
      - data/models/meta/${item.variant}_${item.arm}-${item.seed}.safetensors
    outs: ["data/results/adapt/meta/${item.variant}_${item.arm}-${item.seed}.json"]

  report:
    cmd: python -m pipeline report
    params: [ablation, recall.grid, cms.grid]
    deps:
      - data/results
      - pipeline/report.py
      - pipeline/results.py
      - src/lpcsm/config/episodes.py
      - src/lpcsm/config/grid.py
      - src/lpcsm/config/model.py
      - src/lpcsm/config/train.py
      - src/lpcsm/nested/ladder.py
      - src/lpcsm/nested/levels.py
      - src/lpcsm/reporting
      - src/lpcsm/results.py
    outs:
      - reports/report.html
      - reports/figures
      - reports/report.md: {cache: false}
      - reports/claims.csv: {cache: false}
      - reports/runs.csv: {cache: false}
      - reports/probe.csv: {cache: false}
      - reports/continual.csv: {cache: false}
      - reports/adapt.csv: {cache: false}
      - reports/curve.csv: {cache: false}
    metrics:
      - reports/metrics.json: {cache: false}

  track:
    desc: Bring MLflow into line with the results; the store is outside DVC, so this always runs
    cmd: python -m pipeline track
    always_changed: true
    params: [ablation, recall.grid, cms.grid]
    deps: [reports/metrics.json]

plots:
  - reports/curve.csv: {x: tokens, y: val_loss, title: "Stage A held-out loss of full"}
  - reports/figures
