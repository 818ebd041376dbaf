"""Running a model: the calls to libllama, the scheduler and drafts."""
