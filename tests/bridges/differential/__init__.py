"""One scripted conversation, held with the plain framework and then behind sidecall."""
