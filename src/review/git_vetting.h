/*
 * What a review may do to a repository: bring commits, refs, the index and harmless settings, and
 * nothing that git would run or be led elsewhere by.
 */
#pragma once

#include "review/changes.h"

void aj_vet_repositories(AjChanges *changes);
