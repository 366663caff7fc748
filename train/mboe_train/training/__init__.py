"""Train one classifier on a task.

`runs.py` trains, scores and saves a model. It calls `from_task.py`, which picks the recipe's trainer: `closed_form.py`
for the linear model, or `fine_tuning.py` for the network. `adapting.py` adapts a trained model to another language.
"""
