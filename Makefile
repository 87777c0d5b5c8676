# For those who have make. tasks.py does the work, and runs on Windows too.
.PHONY: demo serve test drills lint

demo serve test drills lint:
	python3 tasks.py $@ $(ARGS)
