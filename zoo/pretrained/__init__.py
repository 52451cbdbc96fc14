"""Where models come from: the bundled ones, model folders and the Hugging Face Hub."""
