description: >-
  Start weights at random where the code sets them all to 0, which passes no gradient back.
  Biases stay. A layer that is meant to start at 0 needs `# nbpatch: ignore`.
params:
  std: {type: float, default: 0.1, above: 0, help: The weights' deviation.}
steps:
  - rewrite:
      find: torch.nn.init.zeros_($WEIGHT)
      unless: [$_($_.bias), $_($_.bias.data)]
      replace: torch.nn.init.normal_($WEIGHT, std=$std)
    optional: true
  - rewrite:
      find: torch.nn.init.constant_($WEIGHT, $ZERO)
      where: {ZERO: ["0", "0.0"]}
      unless: ["$_($_.bias, $_)", "$_($_.bias.data, $_)"]
      replace: torch.nn.init.normal_($WEIGHT, std=$std)
    optional: true
  - rewrite:
      find: $LAYER.weight.data.zero_()
      replace: $LAYER.weight.data.normal_(std=$std)
    optional: true
  - rewrite:
      find: $LAYER.weight.data.fill_($ZERO)
      where: {ZERO: ["0", "0.0"]}
      replace: $LAYER.weight.data.normal_(std=$std)
    optional: true
examples:
  - before: |
      from torch import nn

      for layer in layers:
          nn.init.zeros_(layer.weight)
          nn.init.zeros_(layer.bias)
    after: |
      from torch import nn

      for layer in layers:
          nn.init.normal_(layer.weight, std=0.1)
          nn.init.zeros_(layer.bias)
