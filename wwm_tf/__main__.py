"""python -m wwm_tf is wwm-tf."""

from wwm_tf.cli.main import main

if __name__ == "__main__":
    main()
