/* Decides what kind each change is, and leaves out those that must never be applied. */
#pragma once

#include "changes/changes.h"

void aj_vet(AjChanges *changes);

/* The last step of that: leaves out what needs a directory that is left out, and the reverse. */
void aj_vet_directories(AjChanges *changes);

/* For a comparison with a checkpoint: sets `kind`, `git_path` and `holds_changes`, and no more. */
void aj_classify(AjChanges *changes);
