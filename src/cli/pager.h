/* Long output on a terminal. */
#pragma once

#include <glib.h>

typedef struct {
    GPid pid; /* 0 where there is no pager */
    int terminal;
} AjPager;

/* If standard output is a terminal, pipes it to $PAGER. Never runs a program from `project`. */
void aj_pager_open(AjPager *pager, const char *project);

/* Waits for the pager to exit, and restores standard output. */
void aj_pager_close(AjPager *pager);
