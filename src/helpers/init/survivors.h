/* The processes that outlive the last command, and so are ended with the jail. */
#pragma once

/* Gives them a moment to exit by themselves, and sends AJ_INIT_SURVIVORS if any has not. */
void aj_survivors_report(int proc);
