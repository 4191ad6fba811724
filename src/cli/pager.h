/* Long output on a terminal. */
#pragma once

#include <glib.h>

typedef struct {
    GPid pid; /* 0 where there is no pager */
    int terminal;
} AjPager;

/* Where standard output is a terminal, leads it through $PAGER, found outside `project`. */
void aj_pager_open(AjPager *pager, const char *project);

/* Waits for the user to leave it, and gives standard output back. */
void aj_pager_close(AjPager *pager);
