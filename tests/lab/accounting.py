"""slurmdbd over MariaDB, on the login node."""

from tests.lab.machines import file_on, on, start_on, wait_until

_DATABASE = """
[mysqld]
user=root
datadir=/var/lib/mysql
socket=/run/mysql.sock
bind-address=127.0.0.1
skip-name-resolve
innodb_buffer_pool_size=32M
innodb_log_file_size=8M
innodb_use_native_aio=0
"""
_GRANT = "CREATE USER slurm@'127.0.0.1';\nGRANT ALL ON *.* TO slurm@'127.0.0.1';\n"
_DAEMON = """
DbdHost=login
SlurmUser=root
PidFile=/run/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=slurm
"""


def start():
    file_on("login", "/etc/lab-mysql.cnf").write_text(_DATABASE)
    file_on("login", "/etc/lab-mysql.sql").write_text(_GRANT)
    file_on("login", "/etc/slurm/slurmdbd.conf").write_text(_DAEMON)
    settings = "--defaults-file=/etc/lab-mysql.cnf"
    on("login", f"chmod 600 /etc/slurm/slurmdbd.conf; mariadb-install-db {settings} --skip-test-db")
    start_on("login", f"mariadbd {settings} --init-file=/etc/lab-mysql.sql", "mariadb")
    wait_until(lambda: _listens(3306), "MariaDB")
    start_on("login", "slurmdbd -D", "slurmdbd")
    wait_until(lambda: _listens(6819), "slurmdbd")


def _listens(port):
    return on("login", f"ss -Hltn sport = :{port}").stdout


def sacctmgr(words):
    """Adding what is there already is no failure."""
    done = on("login", f"sacctmgr --immediate --noheader --parsable2 {words}", check=False)
    said = done.stdout + done.stderr
    if done.returncode and "Nothing new added" not in said:
        raise RuntimeError(f"sacctmgr {words} failed:\n{said}")
    return done.stdout
