"""Our model and tokenizer behind the interfaces of Hugging Face `transformers`."""
