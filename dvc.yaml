# The study. `python -m pipeline NAME` runs pipeline/NAME.py, or the module that NAME begins with.
# A stage can read only the params that it lists. `check` writes data/code/, which holds the hash
# of the code that each stage imports, so a stage reruns just when that code changes.
stages:
  check:
    desc: Validate params.yaml, and notice changes in the sources and the code
    cmd: python -m pipeline check
    always_changed: true
    outs:
      - data/sources: {cache: false}
      - data/code: {cache: false}

  corpus:
    matrix: &corpora
      corpus: [general, math, long]
    cmd: python -m pipeline corpus ${item.corpus}
    params: ["data.${item.corpus}", data.split]
    deps: [data/code/corpus.json, "data/sources/${item.corpus}.json"]
    outs: ["data/corpora/${item.corpus}", "data/results/corpus/${item.corpus}.json"]

  tokenizer:
    cmd: python -m pipeline tokenizer
    params: [tokenizer]
    deps:
      - data/code/tokenizer.json
      - data/sources/tokenizer.json
      - data/corpora/general
      - data/corpora/math
    outs: [data/tokenizer.model]

  tokens:
    matrix: *corpora
    cmd: python -m pipeline tokens ${item.corpus}
    deps: [data/code/tokens.json, "data/corpora/${item.corpus}", data/tokenizer.model]
    outs: ["data/tokens/${item.corpus}"]

  budgets:
    desc: Refuse a budget that its corpus is too small for; the output is constant
    cmd: python -m pipeline budgets
    params: [train, data.max_epochs, recall.grid, cms.grid]
    deps: [data/code/budgets.json, data/tokens]
    outs: [data/budgets.ok]

  tune_a:
    desc: Where `lr` is `tune`, pick it on development text; otherwise, do nothing
    matrix:
      variant: ${ablation.variants}
    cmd: python -m pipeline tune_a ${item.variant}
    params: [tuning, train.a, model, "ablation.variants.${item.variant}",
             optimizer, loss, held_out, runtime.precision]
    deps:
      - data/code/tune/${item.variant}.json
      - data/tokens/general
      - data/tokenizer.model
      - data/budgets.ok
    outs: ["data/tuned/a/${item.variant}.json", "data/results/tune/a/${item.variant}-0.json"]

  train_a: &train_a
    desc: Every variant from scratch, on general text
    matrix: &every
      variant: ${ablation.variants}
      seed: ${ablation.seeds}
    cmd: python -m pipeline train_a ${item.variant} ${item.seed}
    params: [train.a, model, "ablation.variants.${item.variant}",
             optimizer, loss, held_out, runtime.precision]
    deps: &from_scratch
      - data/code/train/${item.variant}.json
      - data/tokens/general
      - data/tokenizer.model
      - data/budgets.ok
      - data/tuned/a/${item.variant}.json
    outs:
      - data/models/a/${item.variant}-${item.seed}.safetensors
      - data/results/train/a/${item.variant}-${item.seed}.json

  train_a_short: &train_a_short
    desc: The same on a smaller budget, to show which effects depend on the budget
    matrix: *every
    cmd: python -m pipeline train_a_short ${item.variant} ${item.seed}
    params: [verdicts.budget_ratio, train.a, model, "ablation.variants.${item.variant}",
             optimizer, loss, held_out, runtime.precision]
    deps: *from_scratch
    outs:
      - data/models/a_short/${item.variant}-${item.seed}.safetensors
      - data/results/train/a_short/${item.variant}-${item.seed}.json

  tune_b:
    matrix: &each_continued
      variant: ${ablation.continued}
    cmd: python -m pipeline tune_b ${item.variant}
    params: [tuning, train.b, "ablation.variants.${item.variant}",
             optimizer, loss, held_out, runtime.precision]
    deps:
      - data/code/tune/${item.variant}.json
      - data/tokens/math
      - data/models/a/${item.variant}-${ablation.seeds[0]}.safetensors
    outs: ["data/tuned/b/${item.variant}.json", "data/results/tune/b/${item.variant}-0.json"]

  train_b: &train_b
    desc: On to mathematics, with adaptive sparsity
    matrix: &continued
      variant: ${ablation.continued}
      seed: ${ablation.seeds}
    cmd: python -m pipeline train_b ${item.variant} ${item.seed}
    params: [train.b, "ablation.variants.${item.variant}",
             optimizer, loss, held_out, runtime.precision]
    deps:
      - data/code/train/${item.variant}.json
      - data/tokens/math
      - data/models/a/${item.variant}-${item.seed}.safetensors
      - data/tuned/b/${item.variant}.json
    outs:
      - data/models/b/${item.variant}-${item.seed}.safetensors
      - data/results/train/b/${item.variant}-${item.seed}.json

  train_b_fixed: &train_b_fixed
    desc: The same checkpoint and batches, with the sparse ratio held fixed
    matrix:
      seed: ${ablation.seeds}
    cmd: python -m pipeline train_b_fixed ${item.seed}
    params: [train.b, ablation.variants.full, optimizer, loss, held_out, runtime.precision]
    deps:
      - data/code/train/full.json
      - data/tokens/math
      - data/models/a/full-${item.seed}.safetensors
      - data/tuned/b/full.json
    outs:
      - data/models/b/full_fixed-${item.seed}.safetensors
      - data/results/train/b/full_fixed-${item.seed}.json

  tune_c:
    matrix: *each_continued
    cmd: python -m pipeline tune_c ${item.variant}
    params: [tuning, train.c, "ablation.variants.${item.variant}",
             optimizer, loss, held_out, runtime.precision]
    deps:
      - data/code/tune/${item.variant}.json
      - data/tokens/long
      - data/models/b/${item.variant}-${ablation.seeds[0]}.safetensors
    outs: ["data/tuned/c/${item.variant}.json", "data/results/tune/c/${item.variant}-0.json"]

  train_c: &train_c
    desc: On to long documents, in longer rows
    matrix: *continued
    cmd: python -m pipeline train_c ${item.variant} ${item.seed}
    params: [train.c, "ablation.variants.${item.variant}",
             optimizer, loss, held_out, runtime.precision]
    deps:
      - data/code/train/${item.variant}.json
      - data/tokens/long
      - data/models/b/${item.variant}-${item.seed}.safetensors
      - data/tuned/c/${item.variant}.json
    outs:
      - data/models/c/${item.variant}-${item.seed}.safetensors
      - data/results/train/c/${item.variant}-${item.seed}.json

  train_c_short_rows: &train_c_short_rows
    desc: The same checkpoint and tokens, with every row cut in two
    matrix:
      seed: ${ablation.seeds}
    cmd: python -m pipeline train_c_short_rows ${item.seed}
    params: [train.c, ablation.variants.full, optimizer, loss, held_out, runtime.precision]
    deps:
      - data/code/train/full.json
      - data/tokens/long
      - data/models/b/full-${item.seed}.safetensors
      - data/tuned/c/full.json
    outs:
      - data/models/c/full_short_rows-${item.seed}.safetensors
      - data/results/train/c/full_short_rows-${item.seed}.json

  probe_a: &probe_a
    matrix: *every
    cmd: python -m pipeline probe_a ${item.variant} ${item.seed}
    params: [probe, runtime.precision]
    deps:
      - data/code/probe/${item.variant}.json
      - data/tokens/long
      - data/models/a/${item.variant}-${item.seed}.safetensors
    outs: ["data/results/probe/a/${item.variant}-${item.seed}.json"]

  probe_c: &probe_c
    matrix: *continued
    cmd: python -m pipeline probe_c ${item.variant} ${item.seed}
    params: [probe, recall.positions, runtime.precision]
    deps:
      - data/code/probe/${item.variant}.json
      - data/tokens/long
      - data/models/c/${item.variant}-${item.seed}.safetensors
    outs: ["data/results/probe/c/${item.variant}-${item.seed}.json"]

  # The paper's experiments again, for the further seeds of `ablation.more`.
  more_train_a:
    <<: *train_a
    matrix: &more
      variant: ${ablation.more.variants}
      seed: ${ablation.more.seeds}
  more_train_a_short: {<<: *train_a_short, matrix: *more}
  more_probe_a: {<<: *probe_a, matrix: *more}
  more_train_b:
    <<: *train_b
    matrix: &more_full
      variant: [full]
      seed: ${ablation.more.seeds}
  more_train_c: {<<: *train_c, matrix: *more_full}
  more_probe_c: {<<: *probe_c, matrix: *more_full}
  more_train_b_fixed:
    <<: *train_b_fixed
    matrix: &more_seeds
      seed: ${ablation.more.seeds}
  more_train_c_short_rows: {<<: *train_c_short_rows, matrix: *more_seeds}

  tune_recall:
    desc: As the other `tune_` stages, and for `answer_weight` too
    matrix:
      variant: ${recall.grid.variants}
    cmd: python -m pipeline tune_recall ${item.variant}
    params: [tuning, train.recall, recall.episodes, "ablation.variants.${item.variant}",
             optimizer, loss, held_out, runtime.precision]
    deps:
      - data/code/tune_recall/${item.variant}.json
      - data/tokens/long
      - data/models/c/${item.variant}-${recall.grid.seeds[0]}.safetensors
    outs:
      - data/tuned/recall/${item.variant}.json
      - data/results/tune/recall/${item.variant}-0.json

  train_recall:
    desc: Ours, not the paper's; long documents with identifiers stated and asked for
    matrix: &recall
      variant: ${recall.grid.variants}
      seed: ${recall.grid.seeds}
    cmd: python -m pipeline train_recall ${item.variant} ${item.seed}
    params: [train.recall, recall.episodes, "ablation.variants.${item.variant}",
             optimizer, loss, held_out, runtime.precision]
    deps:
      - data/code/train_recall/${item.variant}.json
      - data/tokens/long
      - data/models/c/${item.variant}-${item.seed}.safetensors
      - data/tuned/recall/${item.variant}.json
    outs:
      - data/models/recall/${item.variant}-${item.seed}.safetensors
      - data/results/train/recall/${item.variant}-${item.seed}.json

  probe_recall:
    matrix: *recall
    cmd: python -m pipeline probe_recall ${item.variant} ${item.seed}
    params: [recall.probe, runtime.precision]
    deps:
      - data/code/probe/${item.variant}.json
      - data/tokens/long
      - data/models/recall/${item.variant}-${item.seed}.safetensors
    outs: ["data/results/probe/recall/${item.variant}-${item.seed}.json"]

  far_recall:
    desc: The probe at gaps of up to millions of tokens, for a few variants
    matrix:
      variant: ${recall.grid.far}
      seed: ${recall.grid.seeds}
    cmd: python -m pipeline far_recall ${item.variant} ${item.seed}
    params: [recall.far, runtime.precision]
    deps:
      - data/code/far/${item.variant}.json
      - data/tokens/long
      - data/models/recall/${item.variant}-${item.seed}.safetensors
    outs: ["data/results/far/recall/${item.variant}-${item.seed}.json"]

  tradeoff:
    desc: A linear memory at each period, and a count of how often CMS levels change
    matrix:
      memory: ${cms.grid.tradeoff}
    cmd: python -m pipeline tradeoff ${item.memory}
    params: [cms.tradeoff]
    deps: [data/code/tradeoff.json]
    outs: ["data/results/tradeoff/cms/${item.memory}-0.json"]

  continual:
    desc: From general text on to mathematics, in an arm for each period and learning rate
    matrix:
      variant: ${cms.grid.continual}
      seed: ${ablation.seeds}
    cmd: python -m pipeline continual ${item.variant} ${item.seed}
    params: [train.continual, cms.continual, "ablation.variants.${item.variant}",
             optimizer, loss, runtime.precision]
    deps:
      - data/code/continual/${item.variant}.json
      - data/tokens/general
      - data/tokens/math
      - data/models/a/${item.variant}-${item.seed}.safetensors
    outs: ["data/results/continual/continual/${item.variant}-${item.seed}.json"]

  adapt_a:
    desc: Long mathematics documents, with and without test-time training
    matrix:
      variant: ${cms.grid.reading}
      seed: ${ablation.seeds}
    cmd: python -m pipeline adapt_a ${item.variant} ${item.seed}
    params: [cms.reading, runtime.precision]
    deps:
      - data/code/adapt/${item.variant}.json
      - data/tokens/math
      - data/models/a/${item.variant}-${item.seed}.safetensors
    outs: ["data/results/adapt/a/${item.variant}-${item.seed}.json"]

  train_meta:
    desc: Train through the test-time updates; the control reads the same batches without them
    matrix: &meta
      variant: ${cms.grid.meta}
      arm: [adapting, control]
      seed: ${ablation.seeds}
    cmd: python -m pipeline train_meta ${item.variant} ${item.arm} ${item.seed}
    params: [train.meta, cms.meta, "ablation.variants.${item.variant}",
             optimizer, loss, held_out, runtime.precision]
    deps:
      - data/code/train/${item.variant}.json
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
      - data/code/adapt/${item.variant}.json
      - data/tokens/math
      - data/models/meta/${item.variant}_${item.arm}-${item.seed}.safetensors
    outs: ["data/results/adapt/meta/${item.variant}_${item.arm}-${item.seed}.json"]

  reference:
    desc: Score and probe each pretrained model of `references.models`
    matrix:
      model: ${references.models}
    cmd: python -m pipeline reference ${item.model}
    params: ["references.models.${item.model}", references.probe, held_out,
             train.a.length, train.b.length, train.c.length, runtime.precision]
    deps:
      - data/code/reference.json
      - data/sources/references.models.${item.model}.json
      - data/corpora/long
      - data/tokens
      - data/tokenizer.model
    outs:
      - data/results/reference/pretrained/${item.model}-0.json
      - data/results/reference_probe/pretrained/${item.model}-0.json

  reference_cms:
    desc: Long documents, with and without CMS levels in a pretrained model's MLPs
    matrix:
      model: ${cms.grid.pretrained}
    cmd: python -m pipeline reference_cms ${item.model}
    params: ["references.models.${item.model}", cms.pretrained, runtime.precision]
    deps:
      - data/code/reference_cms.json
      - data/sources/references.models.${item.model}.json
      - data/corpora/${cms.pretrained.corpus}
    outs: ["data/results/reference_cms/pretrained/${item.model}-0.json"]

  task:
    desc: Each evaluation that `tasks.use` lists
    matrix:
      task: ${tasks.use}
      stage: ${tasks.stages}
      variant: ${tasks.variants}
      seed: ${ablation.seeds}
    cmd: python -m pipeline task ${item.task} ${item.stage} ${item.variant} ${item.seed}
    params: ["tasks.use.${item.task}", runtime.precision]
    deps:
      - data/code/task/${item.task}/${item.variant}.json
      - data/tokens
      - data/models/${item.stage}/${item.variant}-${item.seed}.safetensors
    outs: ["data/results/${item.task}/${item.stage}/${item.variant}-${item.seed}.json"]

  report:
    cmd: python -m pipeline report
    params: [ablation, recall.grid, cms.grid, references.models, tasks, claims, verdicts]
    deps: [data/code/report.json, data/results, data/sources/published.json]
    outs:
      - reports/report.html
      - reports/figures
      - reports/plots
      - reports/rows
      - reports/report.md: {cache: false}
      - reports/claims.csv: {cache: false}
      - reports/runs.csv: {cache: false}
      - reports/probe.csv: {cache: false}
      - reports/positions.csv: {cache: false}
      - reports/continual.csv: {cache: false}
      - reports/adapt.csv: {cache: false}
      - reports/references.csv: {cache: false}
      - reports/reference_cms.csv: {cache: false}
      - reports/curve.csv: {cache: false}
    metrics:
      - reports/metrics.json: {cache: false}

  track:
    desc: Bring MLflow into line with the results; the store is outside DVC, so this always runs
    cmd: python -m pipeline track
    always_changed: true
    params: [ablation, recall.grid, cms.grid, references.models, tasks]
    deps: [reports/metrics.json]

plots:
  - reports/curve.csv: {x: tokens, y: val_loss, title: "Stage A held-out loss of full"}
  - reports/plots: {template: pipeline/plot.json, x: x, y: value, x_label: "tokens, gap or other key"}
  - reports/figures
