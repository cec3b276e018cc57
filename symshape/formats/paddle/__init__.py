"""PaddlePaddle's saved programs, read without Paddle."""
