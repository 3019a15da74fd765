/*
 * Notes which exported functions the workers call. tests.mk turns each name in the version script
 * into a macro that first passes its line number there to note_call.
 */
#include "stress.h"

#include <stdio.h>

#define VERSION_SCRIPT "lib/package/delayq.map"

static atomic_bool has_run[1000];
static _Thread_local bool counting;

void count_this_threads_calls(void)
{
    counting = true;
}

void note_call(int line)
{
    if (counting && !LOAD(has_run[line]))
        STORE(has_run[line], true);
}

void assert_every_export_ran(void)
{
    FILE *script = fopen(VERSION_SCRIPT, "r");
    assert_non_null(script);
    int exports = 0;
    int missed = 0;
    char text[200];
    for (int line = 1; fgets(text, sizeof(text), script); line++) {
        char name[100];
        if (sscanf(text, " delayq_%99[^;]", name) != 1)
            continue;
        exports++;
        if (!has_run[line]) {
            print_error("No worker in tests/stress called delayq_%s\n", name);
            missed++;
        }
    }
    fclose(script);
    assert_true(exports > 0);
    assert_equal(missed, 0);
}
