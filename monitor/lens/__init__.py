"""The lens: a vision-language model that answers prompts about a sample of the images."""
