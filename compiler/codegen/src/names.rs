//! Names from users' files, made safe in C.

/// Prefixes that collide with the system's names, in lower case.
const TAKEN: [&str; 4] = [
    // `PREFIX_OK` is a macro of unistd.h.
    "f r w x",
    // With `-I`, PREFIX.h would hide a header of C or POSIX,
    "aio assert complex cpio ctype dirent dlfcn errno fcntl fenv float fmtmsg fnmatch ftw glob grp iconv inttypes \
     iso646 langinfo libgen libintl limits locale math monetary mqueue ndbm netdb nl_types poll pthread pwd regex sched \
     search semaphore setjmp signal spawn stdalign stdarg stdatomic stdbit stdbool stdckdint stddef stdint stdio stdlib \
     stdnoreturn string strings syslog tar termios tgmath threads time uchar unistd utmpx wchar wctype wordexp",
    // or one that those include.
    "alloca availability endian features malloc memory syscall syslimits ucontext xlocale",
    // With `-L` or a run path, libPREFIX would hide a library that the program or this one needs.
    "atomic c cuda dl gcc gcc_s m mvec opencl rt system",
];

/// `name` with only what an identifier and a file name may hold.
pub fn identifier(name: &str) -> String {
    let safe: String = name.chars().take(64).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    // The library's private names start with `fs_`.
    let private = format!("{safe}_").to_ascii_lowercase().starts_with("fs_");
    if safe.starts_with(|c: char| c.is_ascii_alphabetic()) && !private { safe } else { format!("net_{safe}") }
}

/// The prefix of the C symbols and the files of the library for the network `name`.
pub fn symbol_prefix(name: &str) -> String {
    let safe = identifier(name);
    let is_taken = TAKEN.iter().flat_map(|names| names.split(' ')).any(|taken| taken.eq_ignore_ascii_case(&safe));
    if is_taken { format!("net_{safe}") } else { safe }
}

/// `text` in quotes, with nothing in it that could end a string, a comment or a line.
pub(crate) fn quoted(text: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b" _-+.,:;()[]".contains(&byte);
    let escape = |byte: u8| if plain(byte) { char::from(byte).to_string() } else { format!("\\{byte:03o}") };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}
