"""The operator's tools.

`console` is Django's admin, at /admin/. `management.commands` has every `notifykit` command, and the longer ones do
their work in `backups`, `move_to_postgresql`, `doctor`, `onboarding` and `demo`. `metrics` serves /metrics.
"""
