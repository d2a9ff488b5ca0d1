# episem sweep examples/sweep.yaml
# These are scripts and need no key. Put real models in their place, such as openai/gpt-6-luna.
models:
  - baseline/trusting
  - baseline/careful
suites:
  - {name: v1 in part, suite: v1, limit: 12}
protocols: [stated, hard]
repeats: 2
