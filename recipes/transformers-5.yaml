description: >-
  Move from transformers 4 to 5: renamed and removed training arguments, `Trainer(tokenizer=...)`,
  and transformers' own `AdamW`, whose defaults it keeps. An argument with no successor is refused.
  It does not see arguments passed by `**`, and warns of them.
steps:
  - rewrite:
      find: $ARGS($$$REST, evaluation_strategy=$VALUE)
      where: &arguments
        ARGS:
          - transformers.TrainingArguments
          - transformers.Seq2SeqTrainingArguments
          - transformers.training_args.TrainingArguments
          - transformers.training_args_seq2seq.Seq2SeqTrainingArguments
          - trl.SFTConfig
          - trl.DPOConfig
          - trl.KTOConfig
          - trl.GRPOConfig
          - trl.RLOOConfig
          - trl.ORPOConfig
          - trl.CPOConfig
          - trl.RewardConfig
          - sentence_transformers.SentenceTransformerTrainingArguments
      replace: $ARGS($$$REST, eval_strategy=$VALUE)
    optional: true
  - rewrite:
      find: $ARGS($$$REST, no_cuda=$VALUE)
      where: *arguments
      replace: $ARGS($$$REST, use_cpu=$VALUE)
    optional: true
  - rewrite:
      find: $ARGS($$$REST, per_gpu_train_batch_size=$VALUE)
      where: *arguments
      replace: $ARGS($$$REST, per_device_train_batch_size=$VALUE)
    optional: true
  - rewrite:
      find: $ARGS($$$REST, per_gpu_eval_batch_size=$VALUE)
      where: *arguments
      replace: $ARGS($$$REST, per_device_eval_batch_size=$VALUE)
    optional: true
  - rewrite:
      find: $ARGS($$$REST, push_to_hub_token=$VALUE)
      where: *arguments
      replace: $ARGS($$$REST, hub_token=$VALUE)
    optional: true
  - rewrite:
      find: $ARGS($$$REST, push_to_hub_model_id=$VALUE)
      where: *arguments
      replace: $ARGS($$$REST, hub_model_id=$VALUE)
    optional: true
  - rewrite:
      find: $ARGS($$$REST, optim="adamw_hf")
      where: *arguments
      replace: $ARGS($$$REST, optim="adamw_torch")
    optional: true
  - rewrite:
      find: $ARGS($$$REST, $KEY=False)
      where:
        <<: *arguments
        KEY:
          - adafactor
          - group_by_length
          - include_inputs_for_metrics
          - include_tokens_per_second
          - jit_mode_eval
          - use_ipex
          - use_legacy_prediction_loop
      replace: $ARGS($$$REST)
    optional: true
  - rewrite:
      find: $ARGS($$$REST, adafactor=True)
      where: *arguments
      replace: $ARGS($$$REST, optim="adafactor")
    optional: true
  - rewrite:
      find: $ARGS($$$REST, include_inputs_for_metrics=True)
      where: *arguments
      replace: $ARGS($$$REST, include_for_metrics=["inputs"])
    optional: true
  - rewrite:
      find: $ARGS($$$REST, group_by_length=True)
      where: *arguments
      replace: $ARGS($$$REST, train_sampling_strategy="group_by_length")
    optional: true
  - rewrite:
      find: $ARGS($$$REST, group_by_length=$ON)
      where: *arguments
      replace: $ARGS($$$REST, train_sampling_strategy="group_by_length" if $ON else "random")
    optional: true

  # In version 4, warmup_steps won if it was above 0. In version 5, a value below 1 is a ratio.
  - rewrite:
      find: $ARGS($$$REST, warmup_steps=0, warmup_ratio=$RATIO)
      where: *arguments
      replace: $ARGS($$$REST, warmup_ratio=$RATIO)
    optional: true
  - rewrite:
      find: $ARGS($$$REST, warmup_steps=$STEPS, warmup_ratio=$_)
      where: {<<: *arguments, STEPS: <number>}
      replace: $ARGS($$$REST, warmup_steps=$STEPS)
    optional: true
  - rewrite:
      find: $ARGS($$$REST, warmup_ratio=$RATIO)
      where: {<<: *arguments, RATIO: [1, 1.0]}
      refuse: version 5 would take a ratio of 1 for one step. Give warmup_steps as a count.
    optional: true
  - rewrite:
      find: $ARGS($$$REST, warmup_steps=$STEPS, warmup_ratio=$RATIO)
      where: *arguments
      replace: $ARGS($$$REST, warmup_steps=$STEPS or $RATIO)
    optional: true
  - rewrite:
      find: $ARGS($$$REST, warmup_ratio=$RATIO)
      where: *arguments
      replace: $ARGS($$$REST, warmup_steps=$RATIO)
    optional: true

  # Trainer never read the first, and chooses the second by itself.
  - rewrite:
      find: $ARGS($$$REST, $KEY=$_)
      where: {<<: *arguments, KEY: [overwrite_output_dir, use_mps_device]}
      replace: $ARGS($$$REST)
    optional: true
  - rewrite:
      find: $ARGS($$$REST, save_safetensors=True)
      where: *arguments
      replace: $ARGS($$$REST)
    optional: true
  - rewrite:
      find: $ARGS($$$REST, save_safetensors=$_)
      where: *arguments
      replace: $ARGS($$$REST)
      warn: save_safetensors is gone, and checkpoints are now always safetensors files.
    optional: true
  - rewrite:
      find: $ARGS($$$REST, $KEY="auto")
      where: {<<: *arguments, KEY: [half_precision_backend, fp16_backend]}
      replace: $ARGS($$$REST)
    optional: true
  - rewrite:
      find: $ARGS($$$REST, logging_dir=$FOLDER)
      where: *arguments
      replace: $ARGS($$$REST)
      warn: >-
        logging_dir is gone. To keep TensorBoard's logs in $FOLDER, set the environment variable
        TENSORBOARD_LOGGING_DIR.
    optional: true
  - rewrite:
      find: $ARGS($$$REST, $KEY=$_)
      where:
        <<: *arguments
        KEY: [adafactor, dispatch_batches, fp16_backend, fp16_opt_level, fsdp_min_num_params,
              fsdp_transformer_layer_cls_to_wrap, half_precision_backend,
              include_inputs_for_metrics, include_tokens_per_second, jit_mode_eval, mp_parameters,
              past_index, push_to_hub_organization, ray_scope, split_batches, torchdynamo,
              tpu_metrics_debug, tpu_num_cores, use_ipex, use_legacy_prediction_loop]
      refuse: version 5 has no $KEY, and nothing that simply takes its place. Remove it by hand.
    optional: true
  - rewrite:
      find: $ARGS($$$REST, **$OTHERS)
      where: *arguments
      warn: the arguments in $OTHERS were not checked against version 5.
    optional: true

  - rewrite:
      find: $TRAINER($$$REST, tokenizer=$VALUE)
      where:
        TRAINER:
          - transformers.Trainer
          - transformers.Seq2SeqTrainer
          - transformers.trainer.Trainer
          - transformers.trainer_seq2seq.Seq2SeqTrainer
      replace: $TRAINER($$$REST, processing_class=$VALUE)
    optional: true
  - rewrite:
      find: $LOAD($$$REST, torch_dtype=$VALUE)
      where: &loaders {LOAD: [transformers.$_.from_pretrained, transformers.pipeline]}
      replace: $LOAD($$$REST, dtype=$VALUE)
    optional: true
  - rewrite:
      find: $LOAD($$$REST, use_auth_token=$VALUE)
      where: *loaders
      replace: $LOAD($$$REST, token=$VALUE)
    optional: true
  - rewrite:
      find: $LOAD($$$REST, $KEY=$_)
      where: {<<: *loaders, KEY: [load_in_4bit, load_in_8bit]}
      warn: >-
        version 5 takes $KEY only as quantization_config=BitsAndBytesConfig($KEY=...). Move it
        there by hand.
    optional: true

  # transformers' AdamW had eps=1e-6 and weight_decay=0.0, where torch's has 1e-8 and 0.01.
  - rewrite:
      find: $ADAMW($$$REST, no_deprecation_warning=$_)
      where: &adamw {ADAMW: [transformers.AdamW, transformers.optimization.AdamW]}
      replace: $ADAMW($$$REST)
    optional: true
  - rewrite:
      find: $ADAMW($$$REST, correct_bias=True)
      where: *adamw
      replace: $ADAMW($$$REST)
    optional: true
  - rewrite:
      find: $ADAMW($$$REST, correct_bias=$VALUE)
      where: *adamw
      refuse: >-
        torch's AdamW always corrects the bias, so it cannot keep correct_bias=$VALUE. Remove that
        argument to accept the change, and run this again.
    optional: true
  - rewrite:
      find: $ADAMW($$$REST)
      where: *adamw
      unless:
        - $_($$$_, eps=$_)
        - $_($_, $_, $_, $_, $$$_)
      replace: $ADAMW($$$REST, eps=1e-6)
    optional: true
  - rewrite:
      find: $ADAMW($$$REST)
      where: *adamw
      unless:
        - $_($$$_, weight_decay=$_)
        - $_($_, $_, $_, $_, $_, $$$_)
      replace: $ADAMW($$$REST, weight_decay=0.0)
    optional: true
  - rewrite:
      find: $ADAMW($$$REST)
      where: *adamw
      replace: torch.optim.AdamW($$$REST)
      imports: import torch
    optional: true
  - rewrite:
      find: transformers.AdamW
      replace: torch.optim.AdamW
      imports: import torch
      warn: AdamW is not called here. Where it is, give it eps=1e-6 and weight_decay=0.0.
    optional: true
  - rewrite:
      find: transformers.optimization.AdamW
      replace: torch.optim.AdamW
      imports: import torch
      warn: AdamW is not called here. Where it is, give it eps=1e-6 and weight_decay=0.0.
    optional: true
examples:
  - before: |
      import torch
      from transformers import AdamW, Trainer, TrainingArguments

      args = TrainingArguments(
          "out",
          overwrite_output_dir=True,
          evaluation_strategy="epoch",  # once an epoch is enough
          warmup_ratio=0.1,
      )
      optimizer = AdamW(model.parameters(), lr=2e-5)
      trainer = Trainer(model, args, tokenizer=tokenizer, optimizers=(optimizer, None))
    after: |
      import torch
      from transformers import Trainer, TrainingArguments

      args = TrainingArguments(
          "out",
          eval_strategy="epoch",  # once an epoch is enough
          warmup_steps=0.1,
      )
      optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5, eps=1e-6, weight_decay=0.0)
      trainer = Trainer(model, args, processing_class=tokenizer, optimizers=(optimizer, None))
  - name: an import that is unused, and would still fail
    before: from transformers import AdamW, AutoModel
    after: |
      from transformers import AutoModel
      from torch.optim import AdamW
  - name: a pipeline keeps its tokenizer
    before: |
      from transformers import pipeline

      classify = pipeline("text-classification", model=model, tokenizer=tokenizer)
  - before: |
      from transformers import AdamW

      optimizer = AdamW(model.parameters(), correct_bias=False)
    refused: cannot keep correct_bias=False
