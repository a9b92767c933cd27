@echo off
rem Checks, times and tunes one device, and leaves the files to send in the folder portile-results.
rem Usage: collect [DEVICE]    (default: gpu; 'portile devices' lists the names)
setlocal
set "portile=%~dp0portile.exe"
set "device=%~1"
if "%device%"=="" set "device=gpu"

rem The tuning is this run's alone, so that the first times are those of the library as it comes.
set "PORTILE_TUNING_FILE=%CD%\portile-results\tuning.txt"

if exist portile-results (
    echo The folder portile-results exists. Rename it, and run this again. 1>&2
    exit /b 2
)
"%portile%" bench --list --json --workload gemm-f32-64 --device "%device%" >NUL
if %errorlevel% neq 0 exit /b 2
mkdir portile-results
if %errorlevel% neq 0 exit /b 2

set status=0
"%portile%" devices >portile-results\devices.txt 2>&1
"%portile%" check --device "%device%" >portile-results\check.txt
if %errorlevel% neq 0 set status=1
"%portile%" bench --device "%device%" --output portile-results\bench.json
if %errorlevel% neq 0 set status=1
"%portile%" tune --device "%device%" --verbose >portile-results\tune.txt
if %errorlevel% neq 0 set status=1
if exist portile-results\tuning.txt "%portile%" bench --device "%device%" --output portile-results\bench-tuned.json
if %errorlevel% neq 0 set status=1

if %status%==1 echo Something failed, which makes these results all the more useful.
echo Done. Please send all files in the folder portile-results.
exit /b %status%
