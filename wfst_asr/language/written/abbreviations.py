"""English abbreviations, units and symbols, with their readings.

Each table maps a written form, in lower case, to its readings, the likeliest first.
"""


def _table(text: str) -> dict[str, list[str]]:
    entries = (entry.strip().split("=") for entry in text.split(";"))
    return {written: spoken.split("|") for forms, spoken in entries for written in forms.split()}


ABBREVIATIONS = _table(
    """mr=mister; mrs=missus; ms=miz|miss; messrs=messieurs; mme=madame; mlle=mademoiselle; dr=doctor|drive;
    st=saint|street; prof=professor; jr=junior; sr=senior; esq=esquire; capt=captain; lt lieut=lieutenant;
    sgt=sergeant; cpl=corporal; cmdr=commander; adm=admiral; maj=major; gov=governor; pres=president;
    supt=superintendent; mt=mount; ave=avenue; blvd=boulevard; rd=road; ln=lane; hwy=highway; pkwy=parkway;
    sq=square; bldg=building; rm=room; dept=department; univ=university; assn=association; govt=government;
    inc=incorporated|ink; ltd=limited; corp=corporation|corp; bros=brothers; etc &c=et cetera; vs=versus;
    approx=approximately; misc=miscellaneous; vol=volume; vols=volumes; pp=pages; ext=extension;
    tel=telephone; e.g=for example|e g; i.e=that is|i e; viz=namely; cf=compare|c f; a.m=a m; p.m pm=p m;
    ph.d phd=p h d; u.s=u s; u.s.a=u s a; u.k=u k; b.c=b c; a.d=a d; d.c=d c; w/=with; w/o=without;
    feb=february; apr=april; aug=august; sep sept=september; oct=october; nov=november; dec=december;
    tue tues=tuesday; thu thur thurs=thursday; fri=friday"""
)
"""These may be written with or without a final full stop."""

DOTTED = _table(
    """hon=honorable; rev=reverend; gen=general; col=colonel; sen=senator; rep=representative; fr=father;
    co=company|county; ch=chapter; jan=january; mar=march; jun=june; jul=july; mon=monday; wed=wednesday;
    v=versus|v; p=p|page"""
)
"""These are abbreviations only with a full stop."""

WORDS_WITH_DOTS = _table("no=number; nos=numbers; fig=figure; apt=apartment; sat=saturday; sun=sunday")
"""With a full stop, these are more often words at the end of a sentence than abbreviations."""

ALSO_WORDS = ("mm", "min", "sec", "oz", "ave", "prof", "vi", "xi")
"""These abbreviations and numerals are also words or names, which are spoken as they are written."""

UNITS = _table(
    """km=kilometers; cm=centimeters; mm=millimeters; kg=kilograms|kilos; mg=milligrams; ml=milliliters;
    lb lbs=pounds; oz=ounces; ft=feet; yd yds=yards; mph=miles per hour|miles an hour|m p h; hr hrs=hours;
    km/h kph=kilometers per hour|kilometers an hour; min mins=minutes; sec secs=seconds; yr yrs=years;
    hz=hertz; khz=kilohertz; mhz=megahertz; ghz=gigahertz; kb=kilobytes; mb=megabytes; gb=gigabytes;
    tb=terabytes; kw=kilowatts; db=decibels|d b; tsp=teaspoons; tbsp=tablespoons; %=percent|per cent;
    °=degrees; ¢=cents; °c=degrees celsius|degrees; °f=degrees fahrenheit|degrees"""
)
"""These follow a number, with or without a space. The readings are plural."""

JOINED_UNITS = _table(
    """m=meters|m|million; g=grams|g; l=liters|l; h=hours|h; v=volts|v; w=watts|w; k=k|thousand; x=times|x;
    in=inches; mi=miles; ms=milliseconds"""
)
"""These are units only where they touch their number."""

SYMBOLS = _table("&=and; @=at; +=plus; #=number|pound|hash|sharp; §=section; ×=times|by")
SYMBOLS |= {"=": ["equals"], "$": ["dollars"], "€": ["euros"], "£": ["pounds"]}

CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "€": ("euro", "euros", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "¥": ("yen", "yen", "sen", "sen"),
    "₹": ("rupee", "rupees", "paisa", "paise"),
}
"""The singular and plural of each currency, and of its hundredth part."""

ROMAN_NUMERALS = {
    numeral: 10 * tens + ones
    for tens in range(4)
    for ones, ending in enumerate(["", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"])
    if len(numeral := "x" * tens + ending) > 1
}
"""Those up to 39 that have more than one letter."""
