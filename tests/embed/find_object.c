/* glibc's _dl_find_object for one static x86-64 program, so that gcc's unwinder runs on musl. */
#include <elf.h>
#include <stdint.h>
#include <sys/auxv.h>

struct found_object {
    uint64_t unused[4];
    uint64_t eh_frame;
};

int _dl_find_object(void *address, struct found_object *object)
{
    (void)address;
    const Elf64_Phdr *segment = (const Elf64_Phdr *)getauxval(AT_PHDR);
    while (segment->p_type != PT_GNU_EH_FRAME)
        segment++;
    object->eh_frame = segment->p_vaddr;
    return 0;
}
