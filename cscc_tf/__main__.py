"""`python -m cscc_tf` is `cscc`."""

from cscc_tf.cli.main import app

if __name__ == "__main__":
    app(prog_name="cscc")
