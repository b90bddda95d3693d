"""Its last loss is lr * seed. Its configuration is the test's conf/train.yaml."""

import hydra


@hydra.main(config_path="conf", config_name="train", version_base=None)
def main(config):
    for step in (1, 2, 3):
        print(f"step {step} loss {config.lr * config.seed + 3 - step}", flush=True)


main()
