/*
 * Under a sanitizer a queue's memory is all from malloc. The tests that exhaust memory need that to
 * fail, and not to end the program or fill the machine.
 */
#define OPTIONS "allocator_may_return_null=1:max_allocation_size_mb=100"

const char *__asan_default_options(void)
{
    return OPTIONS;
}

const char *__tsan_default_options(void)
{
    return OPTIONS;
}
