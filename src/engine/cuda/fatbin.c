/* The compiled kernels, as the bytes of plait_cuda_fatbin. */
__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        ".globl plait_cuda_fatbin\n"
        ".hidden plait_cuda_fatbin\n"
        "plait_cuda_fatbin:\n"
        ".incbin \"" PLAIT_FATBIN_PATH "\"\n"
        ".popsection\n");
