"""TAVR-VLM: risk prediction and a grounded report for an aortic root CT, with optional echo clip and table."""
