"""The start-up hook. This folder also goes on PYTHONPATH by itself: keep it to these files."""
